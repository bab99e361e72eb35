"""Ways to hold an object other than as an attribute or an item, each with how to get it back."""

import types
import weakref

import pytest


class Held:
    def __init__(self):
        self.count = 1


def _first(holder):
    return next(iter(holder))


ROUTES = {
    "set": (lambda held: {held}, _first),
    "key": (lambda held: {held: 0}, _first),
    "view": (lambda held: {0: held}.values(), _first),
    "mapping proxy": (lambda held: types.MappingProxyType({0: held}), lambda holder: holder[0]),
    "exception": (ValueError, lambda holder: holder.args[0]),
    "weak reference": (weakref.ref, lambda holder: holder()),
    "weak proxy": (weakref.proxy, lambda holder: holder),
    "weak set": (lambda held: weakref.WeakSet([held]), _first),
    "weak dict": (lambda held: weakref.WeakValueDictionary({0: held}), lambda holder: holder[0]),
}


def every_route(without=()):
    routes = {name: route for name, route in ROUTES.items() if name not in without}
    return pytest.mark.parametrize(("hold", "get"), routes.values(), ids=routes)
