checked: {bounds: 4, checksums: 2, grades: 3, headlines: 9, intervals: 8, row counts: 6, spends: 2, submissions: 3, system digests: 2, trial ids: 2}
not_checked:
- {file: export/card.md, problem: 'another release of worktrial laid it out, in its own way.'}
- {file: export/card.html, problem: 'another release of worktrial laid it out, in its own way.'}
- {file: export/card.json, problem: its costs and its words rest on the run. Verify that too.}
ok: true
problems: []
