"""Learning from experience: `train`, `resume`, `rollout` and `estimate`."""
