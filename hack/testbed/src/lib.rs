//! A throwaway control plane with the chart installed, for tests and the demo.
