"""The optional terms of the scaling model, one per module. `registry` lists them."""
