"""Training the CAAE: a closed-form fit, the autoencoder, then the adversarial stage."""
