"""A file for each maker or data set. `formats` lists them."""
