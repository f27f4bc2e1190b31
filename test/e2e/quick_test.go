//go:build integration && !full

package e2e

// full says that every limit is tried under every driver.
const full = false
