"""Data, losses and the loop that build each shipped weight. Imports neither av nor insightface."""
