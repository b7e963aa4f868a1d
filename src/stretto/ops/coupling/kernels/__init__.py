"""The coupling layer as library products and convolutions, with one kernel between each and the next."""
