"""The report of a sweep: tables, figures and tests, made from the result store alone."""
