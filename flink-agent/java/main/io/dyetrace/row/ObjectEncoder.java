package io.dyetrace.row;

import io.dyetrace.send.Buffer;
import java.util.Arrays;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.api.java.tuple.Tuple;

/** An object that is no SQL row, as one value: a scalar as itself, anything else as a bounded {@code toString}. */
class ObjectEncoder extends RowEncoder {
    private final Mask mask;

    ObjectEncoder(Mask mask) {
        this.mask = mask;
    }

    @Override
    final void writeFields(Object value, Buffer out) {
        writeValue(value, out);
    }

    @Override
    void writeValue(Object value, Buffer out) {
        if (value != null && !mask.isEmpty()) {
            mask.key.write(out, String.valueOf(value));
        } else if (!Tags.scalar(out, value)) {
            Tags.opaque(out, String.valueOf(value));
        }
    }

    /** One column per field. */
    static final class OfTuple extends RowEncoder {
        private final RowEncoder[] fields;

        OfTuple(TypeSerializer<?>[] serializers, Mask mask) {
            Mask whole = mask.isEmpty() ? mask : Mask.all(mask.key);
            fields = Arrays.stream(serializers).map(field -> of(field, whole)).toArray(RowEncoder[]::new);
        }

        @Override
        void writeFields(Object value, Buffer out) {
            for (int i = 0; i < fields.length; i++) {
                fields[i].writeValue(((Tuple) value).getField(i), out);
            }
        }
    }

    /** One ARRAY. */
    static final class OfList extends ObjectEncoder {
        private final RowEncoder element;

        OfList(RowEncoder element) {
            super(Mask.NONE);
            this.element = element;
        }

        @Override
        void writeValue(Object value, Buffer out) {
            if (value == null) {
                out.putByte(Tags.NULL);
                return;
            }
            int start = Tags.beginNested(out, Tags.ARRAY);
            for (Object next : (Iterable<?>) value) {
                if (out.size() > Tags.MAX_ROW_BYTES) {
                    break;
                }
                element.writeValue(next, out);
            }
            Tags.endNested(out, start);
        }
    }
}
