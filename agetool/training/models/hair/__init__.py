"""Training the network that greys and darkens hair."""
