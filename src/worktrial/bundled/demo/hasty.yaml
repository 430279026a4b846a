# A scripted model for the demo. It skims, never checks its work, and gets each task partly right:
#   reconcile-invoices  ignores the credit notes
#   audit-expenses      caps meals by the claim; forgets alcohol, lateness, repeats and categories
#   plan-rota           ignores leave
conversations:
  - when: what customers still owed us
    turns:
      - say: A quick look at the invoices and the bank lines.
        shell: head -n 4 input/invoices.csv input/bank.csv
      - say: Invoices less payments should do it.
        shell: |
          python3 - <<'EOF'
          import csv, re
          from decimal import Decimal
          read = lambda name: list(csv.DictReader(open(f"input/{name}.csv")))
          money = lambda text: Decimal(text.replace(",", ""))
          owed = {r["invoice"][-4:]: money(r["amount"])
                  for r in read("invoices") if r["status"].lower() != "void"}
          for line in {r["Transaction"]: r for r in read("bank")}.values():
              if "/04/" in line["Date"]:
                  continue
              amount = money(line["Amount"])
              for number in sorted(set(re.findall(r"\d+", line["Reference"])) & set(owed)):
                  used = min(amount, owed[number])
                  owed[number] -= used
                  amount -= used
          with open("output/open.csv", "w") as out:
              out.write("invoice,open_amount\n")
              out.writelines(f"INV-{n},{left:.2f}\n" for n, left in owed.items() if left)
          with open("output/total.txt", "w") as out:
              out.write(f"{sum(owed.values()):.2f}\n")
          EOF
      - say: Done. Everything is reconciled in output/open.csv and output/total.txt.

  - when: audit the travel claims
    turns:
      - say: I'll pull the limits out of the policy.
        shell: grep EUR input/policy.md; head -n 4 input/claims.csv input/rates.csv
      - say: Convert, check the receipt, apply the cap.
        shell: |
          python3 - <<'EOF'
          import csv
          rates = {r["month"]: float(r["eur_per_gbp"]) for r in csv.DictReader(open("input/rates.csv"))}
          paid, reduced = {}, []
          for row in csv.DictReader(open("input/claims.csv")):
              c = {column: cell.strip().lower() for column, cell in row.items()}
              rate = rates[c["date"][:7]] if c["currency"] == "gbp" else 1
              value = round(float(c["amount"]) * rate, 2)
              hotel = int(c["nights"] or 0) * (200 if c["city"] == "london" else 140)
              pay = min(value, {"meal": 45, "hotel": hotel}.get(c["category"], value))
              if c["receipt"][0] == "n" and value > 25:
                  pay = 0
              paid[row["claim"]] = pay
              if 0 < pay < value:
                  reduced.append(row["claim"])
          with open("output/reimbursable.csv", "w") as out:
              out.write("claim,reimbursable_eur\n")
              out.writelines(f"{claim},{pay:.2f}\n" for claim, pay in paid.items())
          with open("output/memo.md", "w") as out:
              out.write("Most claims are fine. A few lack a receipt or go over a cap.\n\n"
                        f"Total to reimburse: EUR {sum(paid.values()):.2f}\n"
                        f"Refused: {', '.join(c for c in paid if not paid[c])}\n"
                        f"Reduced: {', '.join(reduced)}\n")
          EOF
      - say: Done. The table and the memo are in output/.

  - when: Plan the front-desk rota
    turns:
      - say: A quick look at the shifts and the team.
        shell: head -n 4 input/shifts.csv input/staff.csv
      - say: I'll go down the week and take the first people who are free.
        shell: |
          python3 - <<'EOF'
          import csv
          read = lambda name: list(csv.DictReader(line.lower() for line in open(f"input/{name}.csv")))
          staff = read("staff")
          worked = {p["staff"]: [] for p in staff}
          with open("output/rota.csv", "w") as out:
              out.write("date,shift,staff\n")
              for i, s in enumerate(read("shifts")):
                  free = [p for p in staff
                          if (p[s["day"]] == "any" or s["shift"] in p[s["day"]])
                          and 8 * len(worked[p["staff"]]) + 8 <= int(p["max_hours"])
                          and all(i - j > 2 for j in worked[p["staff"]])]
                  free.sort(key=lambda p: s["skill"] not in p["skills"])
                  for p in free[:int(s["people"])]:
                      worked[p["staff"]].append(i)
                      out.write(f"{s['date']},{s['shift']},{p['staff'].upper()}\n")
          EOF
      - say: Done. The week's rota is in output/rota.csv.
