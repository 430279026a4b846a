# A scripted model for the demo. It reads everything and solves two tasks. Its one slip is in
# audit-expenses, where it tests the receipt limit before converting pounds to euros.
conversations:
  - when: what customers still owed us
    turns:
      - say: I'll read all three files before matching anything.
        shell: tail -n +1 input/*.csv
      - say: >-
          The bank export repeats three lines, and some payments cover several invoices.
          I'll apply the issued credit notes first, then each March payment once.
        shell: |
          python3 - <<'EOF'
          import csv, re
          from decimal import Decimal
          read = lambda name: list(csv.DictReader(open(f"input/{name}.csv")))
          money = lambda text: Decimal(text.replace(",", ""))
          day = lambda line: "-".join(reversed(line["Date"].split("/")))
          owed = {r["invoice"][-4:]: money(r["amount"])
                  for r in read("invoices") if r["status"].lower() != "void"}
          def settle(reference, amount):
              for number in sorted(set(re.findall(r"\d+", reference)) & set(owed)):
                  used = min(amount, owed[number])
                  owed[number] -= used
                  amount -= used
          for note in read("credit_notes"):
              if note["status"].lower() == "issued" and note["date"] <= "2025-03-31":
                  settle(note["invoice"], money(note["amount"]))
          for line in sorted({r["Transaction"]: r for r in read("bank")}.values(), key=day):
              if day(line) <= "2025-03-31":
                  settle(line["Reference"], money(line["Amount"]))
          with open("output/open.csv", "w") as out:
              out.write("invoice,open_amount\n")
              out.writelines(f"INV-{n},{left:.2f}\n" for n, left in owed.items() if left)
          with open("output/total.txt", "w") as out:
              out.write(f"{sum(owed.values()):.2f}\n")
          EOF
      - say: Now I'll read back what I wrote.
        shell: cat output/open.csv output/total.txt
      - say: >-
          Done. The open invoices are in output/open.csv and their sum is in output/total.txt.
          INV-2045 was paid twice and INV-2057 was overpaid, so both need a refund.

  - when: audit the travel claims
    turns:
      - say: I'll read the policy first, then the rates and the claims.
        shell: cat input/policy.md input/rates.csv input/claims.csv
      - say: >-
          The order matters: refusals first, then alcohol, then conversion, then the caps.
          Meals share one allowance a day.
        shell: |
          python3 - <<'EOF'
          import csv
          from datetime import date
          from decimal import ROUND_HALF_UP, Decimal as D
          rates = {r["month"]: D(r["eur_per_gbp"]) for r in csv.DictReader(open("input/rates.csv"))}
          paid, reduced, seen, meals = {}, [], set(), {}
          for row in csv.DictReader(open("input/claims.csv")):
              c = {column: cell.strip().lower() for column, cell in row.items()}
              rate = rates[c["date"][:7]] if c["currency"] == "gbp" else 1
              euros = lambda x: (x * rate).quantize(D("0.01"), ROUND_HALF_UP)
              amount, kind, day = D(c["amount"]), c["category"], (c["staff"], c["date"])
              key = (day, kind, c["currency"], amount)
              delay = date.fromisoformat(c["submitted"]) - date.fromisoformat(c["date"])
              pay = euros(amount - D(c["alcohol"] or 0))
              if (delay.days > 30 or key in seen or (c["receipt"][0] == "n" and amount > 25)
                      or kind not in ("hotel", "meal", "rail", "taxi")):
                  pay = 0
              elif kind == "meal":
                  pay = min(pay, meals.setdefault(day, 45))
                  meals[day] -= pay
              elif kind == "hotel":
                  pay = min(pay, int(c["nights"]) * (200 if c["city"] == "london" else 140))
              seen.add(key)
              paid[row["claim"]] = pay
              if 0 < pay < euros(amount):
                  reduced.append(row["claim"])
          with open("output/reimbursable.csv", "w") as out:
              out.write("claim,reimbursable_eur\n")
              out.writelines(f"{claim},{pay:.2f}\n" for claim, pay in paid.items())
          with open("output/memo.md", "w") as out:
              out.write(f"I audited {len(paid)} claims. Those refused were late, repeated, not\n"
                        "covered or missing a receipt. Those reduced had alcohol or passed a cap.\n\n"
                        f"Total to reimburse: EUR {sum(paid.values()):.2f}\n"
                        f"Refused: {', '.join(c for c in paid if not paid[c])}\n"
                        f"Reduced: {', '.join(reduced)}\n")
          EOF
      - say: Now I'll read back the table and the memo.
        shell: cat output/reimbursable.csv output/memo.md
      - say: Done. The amounts are in output/reimbursable.csv and the memo is in output/memo.md.

  - when: Plan the front-desk rota
    turns:
      - say: I'll read the shifts, the team and the leave requests.
        shell: tail -n +1 input/*.csv
      - say: >-
          Approved leave makes some shifts tight. I'll fill the tightest shift first each time,
          and backtrack when one cannot be filled.
        shell: |
          python3 - <<'EOF'
          import csv
          from itertools import combinations
          read = lambda name: list(csv.DictReader(line.lower() for line in open(f"input/{name}.csv")))
          shifts, staff = read("shifts"), read("staff")
          leave = [r for r in read("leave") if r["status"].strip() == "approved"]
          def free(p, i, rota):
              s, worked = shifts[i], [j for j in rota if p in rota[j]]
              # Shifts run back to back, so 11 hours of rest means two whole shifts off.
              return ((p[s["day"]] == "any" or s["shift"] in p[s["day"]])
                      and 8 * len(worked) + 8 <= int(p["max_hours"])
                      and all(abs(i - j) > 2 for j in worked)
                      and not any(r["staff"] == p["staff"]
                                  and r["first_day"] <= s["date"] <= r["last_day"] for r in leave))
          def teams(i, rota):
              people = sorted((p for p in staff if free(p, i, rota)), key=lambda p: len(p["skills"]))
              return [team for team in combinations(people, int(shifts[i]["people"]))
                      if any(shifts[i]["skill"] in p["skills"] for p in team)]
          def fill(rota):
              options = {i: teams(i, rota) for i in range(len(shifts)) if i not in rota}
              if not options:
                  return rota
              i = min(options, key=lambda i: len(options[i]))
              return next(filter(None, (fill({**rota, i: team}) for team in options[i])), None)
          rota = fill({})
          with open("output/rota.csv", "w") as out:
              out.write("date,shift,staff\n")
              for i, s in enumerate(shifts):
                  out.writelines(f"{s['date']},{s['shift']},{p['staff'].upper()}\n" for p in rota[i])
          EOF
      - say: I'll read the rota back and count each person's shifts.
        shell: cat output/rota.csv; tail -n +2 output/rota.csv | cut -d, -f3 | sort | uniq -c
      - say: Done. output/rota.csv fills every shift and keeps all six rules.
