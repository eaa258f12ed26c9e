"""What `regrow data` does with the stored rows and with the results of training."""
