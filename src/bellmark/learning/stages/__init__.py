"""What learners act on: models, simulators and live environments, behind one protocol."""
