"""Records, windows and the transformers that make and regrid them."""
