files:
  office/double_it: [main.py, task_card.json]
systems: {noop: 82d20d813e5a6ba69508398fc2d6a00a753304e7ca00ef0e4d6ef1c80db310bd}
tasks:
- {format: ale, grading_digest: ac312cfacece99a17a002c74b6c39689abf31db7fd6d9050a40c036f86d9e7a0, id: office/double_it, sandbox: local, seen_digest: e16f6e2111fc0e94e99a19e298dab5132039e1b31a8e44d0b0e849fa00b818af}
trials: [54d2448cec997d19]
