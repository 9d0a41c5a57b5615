"""The formula language: its grammar, syntax trees and names."""
