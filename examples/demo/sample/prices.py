"""Shows euro prices in other currencies."""
from decimal import Decimal

from rates import PER_EURO

ON_SALE_IN = ("GBP", "JPY", "USD")


def convert(euros, currency):
    return (Decimal(euros) * PER_EURO[currency]).quantize(Decimal("0.01"))
