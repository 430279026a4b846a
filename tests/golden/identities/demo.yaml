files:
  audit-expenses: [grader/memo.py, input/claims.csv, input/policy.md, input/rates.csv, instruction.md, reference/memo.md, reference/reimbursable.csv, solution/solve.py, solution/solve.sh, task.yaml]
  plan-rota: [grader/rota.py, input/leave.csv, input/shifts.csv, input/staff.csv, instruction.md, reference/rota.csv, solution/solve.py, solution/solve.sh, task.yaml]
  reconcile-invoices: [input/bank.csv, input/credit_notes.csv, input/invoices.csv, instruction.md, reference/open.csv, reference/total.txt, solution/solve.py, solution/solve.sh, task.yaml]
systems: {noop: 82d20d813e5a6ba69508398fc2d6a00a753304e7ca00ef0e4d6ef1c80db310bd}
tasks:
- {format: native, grading_digest: 16168d0e9234937886ad4fad2a82df0299b905b82b5426eb9b69a20989c8f89a, id: audit-expenses, sandbox: local, seen_digest: 6377843a2bfbcd631707510ebbb0e06ad998b0ac49a06dbf5d61fd9e526f538f, solution_digest: 3ab829aa164088065093c34bc5c9a2b73c53182af261ae250a84cb35caf7766b}
- {format: native, grading_digest: d9cf2be845600f8534f355741e9ca5fd8976279847086f64e48b2eff610313b3, id: plan-rota, sandbox: local, seen_digest: 4a994b95d29a5b092390e9b549ae6582e7576997260b1b7392031c51a9fb2ff7, solution_digest: 6c0527384341d64d823ad0478a66a2a86596970a6760fb923d1003e4ac97a35a}
- {format: native, grading_digest: 20bf466a5d4ce3d7f5a4549320ed1368135f1a0a1786b1d60a1984d233afa890, id: reconcile-invoices, sandbox: local, seen_digest: 24d5573359b6e6fcbea8c0e7b9f365c495dc20a16ad73dea67298ecc3072ec08, solution_digest: c17842dce383f9dfe1fedeb93f884bed4b0c26db39a132affab1a7e8c5d05f7e}
trials: [2380472c9f562781, fbb1b0518724335e, 8d411a5fb3d38299]
