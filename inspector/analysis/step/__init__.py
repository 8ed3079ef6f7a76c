"""One run of the whole module: what it costs, and the model that it is made of."""
