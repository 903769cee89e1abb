"""Point fits, bootstrap intervals and posterior samples of one group."""
