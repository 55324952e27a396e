"""From a running program to its guilty line: one recorder, independent rules, one report."""
