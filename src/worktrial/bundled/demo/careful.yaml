# A scripted model for the demo. It reads everything, and slips three times:
#   audit-expenses  tests the receipt limit before converting pounds to euros
#   hotel-nights    counts days, not nights
#   median-wait     takes one of the two middle values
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

  # The questions of office.csv.
  - when: before 19% VAT
    turns: [{say: "240 x 1.19.", shell: echo 285.60 > output/answer.txt},
            &done {say: Done. The answer is in output/answer.txt.}]
  - when: includes 20% VAT
    turns: [{say: "The net is 180 / 1.2 = 150.", shell: echo 30 > output/answer.txt}, *done]
  - when: We pay on day 12
    turns: [{say: "Day 12 is too late for the discount.", shell: echo 1450 > output/answer.txt}, *done]
  - when: straight-line
    turns: [{say: "(26000 - 6000) / 5.", shell: echo 4000 > output/answer.txt}, *done]
  - when: petty cash box
    turns: [{say: "It should hold 129.50.", shell: echo 5 > output/answer.txt}, *done]
  - when: was paid twice
    turns: [{say: "Sorted, one number repeats.", shell: echo INV-318 > output/answer.txt}, *done]
  - when: time and a half
    turns: [{say: "40 x 18 + 6 x 27.", shell: echo 882 > output/answer.txt}, *done]
  - when: unpaid break
    turns: [{say: "8.5 hours less 0.75.", shell: echo 7.75 > output/answer.txt}, *done]
  - when: Pro rata
    turns: [{say: "30 x 3 / 5.", shell: echo 18 > output/answer.txt}, *done]
  - when: Commission is 3%
    turns: [{say: "300 on each band.", shell: echo 600 > output/answer.txt}, *done]
  - when: there and back
    turns: [{say: "128 km x 0.30.", shell: echo 38.40 > output/answer.txt}, *done]
  - when: due 30 days later
    turns: [{say: "February has 28 days, so 2 more.", shell: echo 2025-03-02 > output/answer.txt}, *done]
  - when: 18 and 21 April
    turns: [{say: "10 weekdays less 2 holidays.", shell: echo 8 > output/answer.txt}, *done]
  - when: UTC-5
    turns: [{say: "The offices are 6 hours apart.", shell: echo 10:00 > output/answer.txt}, *done]
  - when: first whole hour
    turns: [{say: "12:30 to 13:00 is too short.", shell: echo 14:00 > output/answer.txt}, *done]
  - when: A guest checks in
    turns: [{say: "28 June to 3 July is 6 days.", shell: echo 660 > output/answer.txt}, *done]
  - when: 40 chairs
    turns: [{say: "2080, 2120 and 2060.", shell: echo West > output/answer.txt}, *done]
  - when: boxes of 24
    turns: [{say: "250 / 24 is 10.4, so round up.", shell: echo 11 > output/answer.txt}, *done]
  - when: 12 reams
    turns: [{say: "12 x 5 + 20.", shell: echo 80 > output/answer.txt}, *done]
  - when: A printer lists
    turns: [{say: "500 x 0.8 x 0.9.", shell: echo 360 > output/answer.txt}, *done]
  - when: one euro buys
    turns: [{say: "850 / 0.85.", shell: echo 1000 > output/answer.txt}, *done]
  - when: Sales rose from
    turns: [{say: "12000 / 80000.", shell: echo 15 > output/answer.txt}, *done]
  - when: gross margin
    turns: [{say: "20 / 80.", shell: echo 25 > output/answer.txt}, *done]
  - when: median wait
    turns: [{say: "Sorted, the fourth is 7.", shell: echo 7 > output/answer.txt}, *done]
  - when: One branch has
    turns: [{say: "(45 + 105) / 40.", shell: echo 3.75 > output/answer.txt}, *done]
  - when: break even
    turns: [{say: "1800 / 90.", shell: echo 20 > output/answer.txt}, *done]
  - when: The sign-ups are
    turns: [{say: "ana, bo and cy.", shell: echo 3 > output/answer.txt}, *done]
