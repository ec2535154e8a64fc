"""What every other package builds on: cases, models, results, failures, comparison and the plug-in seams."""
