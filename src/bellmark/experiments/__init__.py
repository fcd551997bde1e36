"""Many runs of many learners or strategies, over any executor."""
