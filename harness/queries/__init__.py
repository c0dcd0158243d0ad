"""The history, read into typed values for reports and exports."""
