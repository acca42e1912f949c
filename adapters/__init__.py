"""One module for each outside system that steerer talks to."""
