"""Learning without a model. Start at learn.py; each learner has a file of its own."""
