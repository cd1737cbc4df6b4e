package compact

import "testing"

func TestTheKeyMapFitsInAContainer(t *testing.T) {
	const mib, refused = 1 << 20, 0
	for _, c := range []struct{ limit, asked, want int64 }{
		{1024 * mib, 256 * mib, 256 * mib},
		{200 * mib, 256 * mib, 104 * mib},
		{200 * mib, 50 * mib, 50 * mib},
		{200 * mib, 150 * mib, refused},
		{64 * mib, 256 * mib, refused},
	} {
		if got, err := fitMemory(c.asked, c.limit); (err != nil) != (c.want == refused) || err == nil && got != c.want {
			t.Errorf("%+v: got %d, %v", c, got, err)
		}
	}
}
