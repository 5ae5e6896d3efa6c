"""The MDP, the log and policies, with their names and their validation."""
