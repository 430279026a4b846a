files:
  office/double_it: [main.py, task_card.json]
systems: {noop: 82d20d813e5a6ba69508398fc2d6a00a753304e7ca00ef0e4d6ef1c80db310bd}
tasks:
- {format: ale, grading_digest: ac312cfacece99a17a002c74b6c39689abf31db7fd6d9050a40c036f86d9e7a0, id: office/double_it, sandbox: local, seen_digest: 2804a6d72699350f7634a1a5c6d4fcac0cba8a9a0212d38739e6a27fe3dee4d2}
trials: [4048f5e7c679bfe3]
