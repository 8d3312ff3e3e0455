"""Run rollouts on a Ray cluster."""
