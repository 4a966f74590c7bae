"""The three estimators, their training and their rollouts."""
