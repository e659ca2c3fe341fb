"""The model as a PyMC graph. No other package imports PyTensor."""
