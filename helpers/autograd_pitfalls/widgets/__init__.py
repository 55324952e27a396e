"""Things that the learner operates. Each leaves a static form where there is no kernel."""
