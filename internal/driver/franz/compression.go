package franz

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"
)

// compressionOption returns the option for a compression.type. A level of -1 is
// the codec's usual one.
func compressionOption(codec string, level int) (kgo.Opt, error) {
	switch codec {
	case "none", "inherit":
		return kgo.ProducerBatchCompression(kgo.NoCompression()), nil
	case "gzip":
		return kgo.ProducerBatchCompression(kgo.GzipCompression().WithLevel(min(level, 9))), nil
	case "snappy":
		return kgo.ProducerBatchCompression(kgo.SnappyCompression()), nil
	case "lz4":
		return kgo.ProducerBatchCompression(kgo.Lz4Compression()), nil
	case "zstd":
		if level <= 0 {
			level = 3
		}
		encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.EncoderLevelFromZstd(level)), zstd.WithEncoderConcurrency(1))
		return kgo.WithCompressor(zstdCompressor{encoder}), err
	}
	return nil, fmt.Errorf("property %q: %q is not one of its values; use none, gzip, snappy, lz4 or zstd", "compression.type", codec)
}

// A zstdCompressor finds repeats megabytes apart, as librdkafka's and Java's do.
// That of franz-go 1.22.4 looks back only 64 KiB (DefaultCompressor; we know of no
// report), so a record that they fit into a topic could be too large.
type zstdCompressor struct{ encoder *zstd.Encoder }

func (c zstdCompressor) Compress(dst *bytes.Buffer, src []byte, flags ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	if slices.Contains(flags, kgo.CompressDisableZstd) {
		return src, kgo.CodecNone
	}
	return c.encoder.EncodeAll(src, dst.AvailableBuffer()), kgo.CodecZstd
}
