"""Run the rollouts of one run on any engine, and record each episode as it ends."""
