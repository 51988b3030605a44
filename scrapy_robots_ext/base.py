from .wiring import Component as Component
