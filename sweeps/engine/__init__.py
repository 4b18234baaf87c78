"""From a spec to stored results: datasets, the plan, trials and their executor."""
