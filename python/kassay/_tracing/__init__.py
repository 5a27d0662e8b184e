"""The truth and the budget of a plain function, from a record of its steps. It needs PyTorch."""
