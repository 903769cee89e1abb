"""Tools that build the manual: the README's figures and the API reference."""
