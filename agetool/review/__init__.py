"""`agetool review`: a local web page on which to correct a cast sheet by eye."""
