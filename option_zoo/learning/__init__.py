"""All that needs torch: the model, the maths, and the replay and critics that learners share."""
