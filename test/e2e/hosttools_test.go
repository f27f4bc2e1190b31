//go:build integration

package e2e

import "testing"

func TestConformanceAStepHasTheSluiceCommand(t *testing.T) {
	eachDriver(t, func(t *testing.T, s *shell) {
		s.configure("ceiling: {deny: [{http: '* https://hidden.test'}]}")
		state := s.run(0, "env: {PATH: '/usr/bin:/bin', http_proxy: 'http://other.test'}\nscope: {allow: [{http: GET http://api.test/free}]}"+oneStep(`
sluice scope
echo '{"id": 1, "method": "tools/list"}' | sluice mcp
sluice tool absent || echo "status $?"
sluice tool show_scope '[]' || echo "status $?"`))
		output := s.out("logs", state.ID)
		contains(t, output, "- allow http: GET http://api.test/free\n- otherwise ask\n", `{"name":"show_scope"`,
			"no such tool; `sluice tools` lists those that it has\nstatus 1", "must be one JSON object, in UTF-8\nstatus 1")
		lacks(t, output, "hidden.test")
	})
}
