"""The benchmark of harm: how often the mask spoils an answer that the model gets right when it is free."""
