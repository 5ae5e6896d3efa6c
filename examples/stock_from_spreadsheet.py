"""How much to order each week, from a workbook of stock movements and weekly costs."""

from pathlib import Path

import qladder as ql

book = Path(__file__).with_name("stock.xlsx")
shop = ql.from_table(book, sheet="Movements", rewards_sheet="Costs", start=0)

best = ql.solve(shop, average=True)
for stock in shop.states:
    print(f"With {stock} in stock, order {best.action(stock)}")

fill_up = {stock: max(shop.available(stock)) for stock in shop.states}
habit = ql.evaluate(shop, fill_up, average=True)
print(f"That costs {best.start_value:.2f} a week, against {habit.start_value:.2f} for filling up")
