"""Fraud in a log of payments, where a miss costs the payment's amount and a review costs 5."""

from make_log import make_log

from autoimb import AutoImbalance

log = make_log()
past, future = log[:9000], log[9000:]

model = AutoImbalance("cost:fp=5,fn=amount", entities=["customer_id", "terminal_id"], gap="7D", time_budget=4)
model.fit(past, "fraud", timestamps="paid_at")

print(model.summary())
print(model.evaluate(future, "fraud", history=past))
print(model.drift(future, history=log))
model.export("fraud.joblib")
