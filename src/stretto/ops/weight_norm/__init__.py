"""Weight normalisation (Salimans and Kingma, 2016), with the parameter names of PyTorch's."""
