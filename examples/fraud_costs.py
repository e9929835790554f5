"""Fraud in time order, where a miss costs the payment's amount and a review costs 5."""

from make_data import make_payments

from autoimb import AutoImbalance

payments = make_payments(12_000)
past, future = payments[:9000], payments[9000:]

model = AutoImbalance("cost:fp=5,fn=amount", gap="7D", time_budget=4)
model.fit(past, "fraud", timestamps="paid_at")

print(model.summary())
print(model.evaluate(future, "fraud"))
print(model.drift(future))
model.export("fraud.joblib")
