"""Tests of hslba; the directories mirror the package."""
