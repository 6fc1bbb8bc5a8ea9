package marks

import "math/bits"

// An Elias gamma code is a positive number in binary, after one zero for each
// digit past the first. Short runs so cost about what a bitmap does, and long
// ones far less.
func gammaLen(v uint64) int { return 2*bits.Len64(v) - 1 }

type bitWriter struct {
	buf []byte
	n   int // bits written
}

func (w *bitWriter) gamma(v uint64) {
	for i := gammaLen(v) - 1; i >= 0; i-- {
		if w.n%8 == 0 {
			w.buf = append(w.buf, 0)
		}
		w.buf[w.n/8] |= byte(v>>i&1) << (7 - w.n%8)
		w.n++
	}
}

type bitReader struct {
	buf []byte
	n   int // bits read
}

func (r *bitReader) left() int      { return 8*len(r.buf) - r.n }
func (r *bitReader) bit(i int) byte { return r.buf[i/8] >> (7 - i%8) & 1 }

func (r *bitReader) zeros() int {
	z := 0
	for z < r.left() && r.bit(r.n+z) == 0 {
		z++
	}
	return z
}

func (r *bitReader) onlyPadding() bool { return r.left() < 8 && r.zeros() == r.left() }

// gamma returns the next number, or 0 if it is cut short or over 63 bits.
func (r *bitReader) gamma() int64 {
	z := r.zeros()
	if z > 62 || 2*z+1 > r.left() {
		return 0
	}
	var v int64
	for i := range z + 1 {
		v = v<<1 | int64(r.bit(r.n+z+i))
	}
	r.n += 2*z + 1
	return v
}
