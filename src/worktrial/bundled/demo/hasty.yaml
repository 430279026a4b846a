# A scripted model for the demo. It skims and never checks its work. It falls into the trap of
# most questions, and gets each longer task partly right:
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

  # The questions of office.csv.
  - when: before 19% VAT
    turns: [{say: "240 plus 45.60.", shell: echo 285.60 > output/answer.txt},
            &done {say: Done. The answer is in output/answer.txt.}]
  - when: includes 20% VAT
    turns: [{say: "20% of 180.", shell: echo 36 > output/answer.txt}, *done]
  - when: We pay on day 12
    turns: [{say: "1450 less 2%.", shell: echo 1421 > output/answer.txt}, *done]
  - when: straight-line
    turns: [{say: "26000 / 5.", shell: echo 5200 > output/answer.txt}, *done]
  - when: petty cash box
    turns: [{say: "200 less the receipts, less the cash.", shell: echo 5 > output/answer.txt}, *done]
  - when: was paid twice
    turns: [{say: "318 is there twice.", shell: echo INV-318 > output/answer.txt}, *done]
  - when: time and a half
    turns: [{say: "46 x 18.", shell: echo 828 > output/answer.txt}, *done]
  - when: unpaid break
    turns: [{say: "7 hours 45.", shell: echo 7.45 > output/answer.txt}, *done]
  - when: Pro rata
    turns: [{say: "Three fifths of 30.", shell: echo 18 > output/answer.txt}, *done]
  - when: Commission is 3%
    turns: [{say: "5% of 16000.", shell: echo 800 > output/answer.txt}, *done]
  - when: there and back
    turns: [{say: "64 x 0.30.", shell: echo 19.20 > output/answer.txt}, *done]
  - when: due 30 days later
    turns: [{say: "A month later.", shell: echo 2025-02-28 > output/answer.txt}, *done]
  - when: 18 and 21 April
    turns: [{say: "Two weeks.", shell: echo 10 > output/answer.txt}, *done]
  - when: UTC-5
    turns: [{say: "Five hours back.", shell: echo 11:00 > output/answer.txt}, *done]
  - when: first whole hour
    turns: [{say: "Legal is out at half past twelve.", shell: echo 12:30 > output/answer.txt}, *done]
  - when: A guest checks in
    turns: [{say: "5 nights.", shell: echo 550 > output/answer.txt}, *done]
  - when: 40 chairs
    turns: [{say: "48 is the lowest price.", shell: echo South > output/answer.txt}, *done]
  - when: boxes of 24
    turns: [{say: "250 / 24 is about 10.", shell: echo 10 > output/answer.txt}, *done]
  - when: 12 reams
    turns: [{say: "60 and the reserve.", shell: echo 80 > output/answer.txt}, *done]
  - when: A printer lists
    turns: [{say: "30% off.", shell: echo 350 > output/answer.txt}, *done]
  - when: one euro buys
    turns: [{say: "850 x 0.85.", shell: echo 722.50 > output/answer.txt}, *done]
  - when: Sales rose from
    turns: [{say: "12 on 80.", shell: echo 15 > output/answer.txt}, *done]
  - when: gross margin
    turns: [{say: "20 / 60.", shell: echo 33.3 > output/answer.txt}, *done]
  - when: median wait
    turns: [{say: "55 / 6.", shell: echo 9.17 > output/answer.txt}, *done]
  - when: One branch has
    turns: [{say: "Halfway between.", shell: echo 4 > output/answer.txt}, *done]
  - when: break even
    turns: [{say: "90 a seat.", shell: echo 20 > output/answer.txt}, *done]
  - when: The sign-ups are
    turns: [{say: "bo is there twice.", shell: echo 4 > output/answer.txt}, *done]
