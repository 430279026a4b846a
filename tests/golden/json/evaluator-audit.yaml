findings:
- {check: cut_off, message: These results do not say which answers were cut off., status: not_checked}
- {check: budget, message: 'A system costs $5.28, as a mean of 8. No budget in dollars was given.', status: not_checked}
- {check: dominance, message: 'In ''code'': The tasks count as 3 of 3 by weight, and 3 of 3 by variance.', status: ok}
- {check: dominance, message: 'In ''maths'': The tasks count as 3 of 3 by weight, and 3 of 3 by variance.', status: ok}
- {check: bunching, message: 'In ''code'': 1 of 8 systems score within 0.05 of the floor or the ceiling.', status: ok}
- {check: bunching, message: 'In ''maths'': 1 of 8 systems score within 0.05 of the floor or the ceiling.', status: ok}
- {check: graders, message: The tasks themselves were not given., status: not_checked}
ok: true
override: null
